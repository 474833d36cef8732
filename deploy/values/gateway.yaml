# Added to site.yaml: your own PostgreSQL, the console behind an ingress, and DICOM on a load balancer.
database:
  existingSecret: hilum-postgresql
  caSecret: hilum-postgresql-ca
gateway:
  enabled: true
  publicUrl: https://hilum.example.org
  ingress:
    enabled: true
    className: nginx
    tlsSecret: hilum-public-certificate
    # These are ingress-nginx's. Any controller must speak TLS to the gateway, and pass on large, slow bodies as they come.
    annotations:
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
      nginx.ingress.kubernetes.io/proxy-body-size: "0"
      nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-buffering: "off"
      nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
      nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
  oidc:
    issuer: https://sign-in.example.org
    clientId: hilum
    existingSecret: hilum-oidc
  dicom:
    enabled: true
    clientCaSecret: hilum-dicom-senders
    service:
      type: LoadBalancer
      sourceRanges: [192.0.2.0/24]
networkPolicy:
  ingressControllers:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: ingress-nginx }
