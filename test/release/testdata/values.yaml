providers:
  aws:
    enabled: true
    rawConfig: |
      [Global]
      Region = us-east-1
    credentials:
      ambient: true
