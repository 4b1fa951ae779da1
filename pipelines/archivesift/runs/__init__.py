"""Stages, refreshes and the inbox, shared by routing and documents."""
