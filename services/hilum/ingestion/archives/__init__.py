"""Files that are read as folders: zips, and Parquet files that embed images."""
