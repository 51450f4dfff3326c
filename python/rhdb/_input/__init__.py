"""Conversion of user input to the arrays and options that the extension module takes."""
