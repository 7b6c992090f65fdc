<?xml version="1.0" encoding="UTF-8"?>
<!-- Two queues. They divide each label as they divide the unlabelled nodes. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,etl</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>40</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.capacity</name>
    <value>60</value>
  </property>
</configuration>
