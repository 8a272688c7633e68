# Written by the stand-in for oke. Nothing in the lab reads it.
server: {{.Options.Host}}
