<?xml version="1.0" encoding="UTF-8"?>
<!-- Weights instead of percentages, and a queue for each user, created on first use. -->
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>batch,users</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.batch.capacity</name>
    <value>3w</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.users.capacity</name>
    <value>1w</value>
  </property>

  <!-- A created queue has weight 1, and is removed after five idle minutes. -->
  <property>
    <name>yarn.scheduler.capacity.root.users.auto-queue-creation-v2.enabled</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.users.auto-queue-creation-v2.leaf-template.ordering-policy</name>
    <value>fair</value>
  </property>

  <!-- The first mapping that matches wins. -->
  <property>
    <name>yarn.scheduler.capacity.queue-mappings</name>
    <value>u:pipeline:root.batch,u:%user:root.users.%user</value>
  </property>
</configuration>
