"""Small immutable records, parsed once from API objects. Nobody changes one or its parts."""
