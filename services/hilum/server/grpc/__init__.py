"""The five gRPC services. Each only translates messages to and from `app/`."""
