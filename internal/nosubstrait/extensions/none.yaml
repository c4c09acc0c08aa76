# The loader needs one file.
urn: extension:hotfoot:none
