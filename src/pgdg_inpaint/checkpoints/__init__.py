"""Model files: format, metadata, migrations, resolution, the Hub, and inference without torch."""
