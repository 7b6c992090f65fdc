<?xml version="1.0" encoding="UTF-8"?>
<!-- Three replicas on three hosts. NodeManagers and clients read the same file. -->
<configuration>
  <property>
    <name>yarn.resourcemanager.ha.enabled</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.resourcemanager.cluster-id</name>
    <value>prod</value>
  </property>
  <property>
    <name>yarn.resourcemanager.ha.rm-ids</name>
    <value>rm1,rm2,rm3</value>
  </property>
  <property>
    <name>yarn.resourcemanager.hostname.rm1</name>
    <value>rm1.example.com</value>
  </property>
  <property>
    <name>yarn.resourcemanager.hostname.rm2</name>
    <value>rm2.example.com</value>
  </property>
  <property>
    <name>yarn.resourcemanager.hostname.rm3</name>
    <value>rm3.example.com</value>
  </property>
  <property>
    <name>yarn.resourcemanager.nodes.exclude-path</name>
    <value>excluded-hosts</value>
  </property>
  <property>
    <name>yarn.node-labels.enabled</name>
    <value>true</value>
  </property>

  <!-- Heddle's own keys, which Hadoop ignores. -->
  <property>
    <name>heddle.data-dir</name>
    <value>/var/lib/heddle</value>
  </property>

  <!-- There is no TLS and no Kerberos: whoever reaches the ports can run commands on the nodes. -->
  <property>
    <name>heddle.insecure</name>
    <value>true</value>
  </property>
</configuration>
