"""Workspace maintenance: status, verification, backup and cleanup."""
