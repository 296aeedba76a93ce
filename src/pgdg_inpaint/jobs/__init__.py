"""File and directory jobs: mask pairing, output paths and the resume journal."""
