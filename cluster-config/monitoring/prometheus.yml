# Scrape every replica. Each one that is in touch reports the whole cluster's figures.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The rules and the dashboard find the replicas by this job, and tell clusters apart by `cluster`.
  - job_name: heddle
    # With TLS:
    # scheme: https
    # tls_config: { ca_file: /etc/heddle/tls/ca.pem }
    static_configs:
      - targets: [rm1.example.com:8088, rm2.example.com:8088, rm3.example.com:8088]
        labels: { cluster: prod }
