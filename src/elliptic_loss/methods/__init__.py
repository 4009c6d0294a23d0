"""Elliptic and every baseline, behind one interface."""
