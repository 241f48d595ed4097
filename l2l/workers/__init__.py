"""Processes that do work for a driver, on this machine or on Ray."""
