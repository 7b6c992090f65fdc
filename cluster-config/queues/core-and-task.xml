<?xml version="1.0" encoding="UTF-8"?>
<!-- On-demand nodes are labelled CORE and spot nodes TASK. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,etl</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>50</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.capacity</name>
    <value>50</value>
  </property>

  <!-- Each label is divided by itself. Root needs no keys: it always holds all of every label. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.accessible-node-labels.CORE.capacity</name>
    <value>30</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.accessible-node-labels.CORE.capacity</name>
    <value>70</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.accessible-node-labels.TASK.capacity</name>
    <value>60</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.accessible-node-labels.TASK.capacity</name>
    <value>40</value>
  </property>

  <!-- Ad hoc work stays on spot nodes. Pipelines prefer them, and fall back to CORE. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.default-node-label-expression</name>
    <value>TASK</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.default-node-label-expression</name>
    <value>TASK|CORE</value>
  </property>

  <!-- CORE is there for ApplicationMasters, so they may fill half of a queue's share, not a tenth. -->
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.5</value>
  </property>
</configuration>
