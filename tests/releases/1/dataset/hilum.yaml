version: 1
label_column: label
policy:
  leaked_fail: 0.01
