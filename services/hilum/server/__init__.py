"""Adapters, with no use case in them: gRPC, HTTP, DICOM, the console and Temporal."""
