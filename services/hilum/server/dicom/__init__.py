"""The DICOM receiver. docs/dicom.md is its conformance statement."""
