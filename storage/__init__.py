"""The dataset on disk or S3: records, shards, snapshots, erasure and export."""
