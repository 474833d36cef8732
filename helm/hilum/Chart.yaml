apiVersion: v2
name: hilum
description: Audits chest X-ray and CT datasets, and classifiers trained on them
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
