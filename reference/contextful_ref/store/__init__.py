"""Tables as Parquet runs and snapshots, committed by small JSON manifests."""
