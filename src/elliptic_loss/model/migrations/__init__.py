"""All that only files of earlier formats need. Nothing that a new fit makes uses it.

The files that each format's release wrote are in tests/models, and are never written again.
"""
