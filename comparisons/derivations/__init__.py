"""Check a derivation by trying it on many small instances, and find the smallest on which it fails."""
