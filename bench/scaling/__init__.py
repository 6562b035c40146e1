"""Compile time and memory as graphs grow."""
