<?xml version="1.0" encoding="UTF-8"?>
<!-- Two teams share every partition 70 to 30. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,research</value>
  </property>

  <!-- No queue sets a capacity for any label, so labels are shared in these proportions too. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>70</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.research.capacity</name>
    <value>30</value>
  </property>

  <!-- Research may use idle room up to 60% of the unlabelled nodes, and one user may take all of that. -->
  <property>
    <name>yarn.scheduler.capacity.root.research.maximum-capacity</name>
    <value>60</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.research.user-limit-factor</name>
    <value>2</value>
  </property>
</configuration>
