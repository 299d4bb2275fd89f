"""Tables, figures and exports. Import from the modules, so that matplotlib loads only for a figure."""
