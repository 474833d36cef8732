"""From flags, arguments and `hilum.yaml` to a job."""
