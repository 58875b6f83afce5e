"""Row policies, masks and zones, as plain functions from declarations to SQL."""
