repo:
  namespace: visdev
  api: v2.0
