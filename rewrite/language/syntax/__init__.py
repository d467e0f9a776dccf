"""From the text of a rule file to a syntax tree."""
