"""The command line. Modules here import heavy libraries late, so that --help is instant."""
