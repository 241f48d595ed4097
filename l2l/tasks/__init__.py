"""The task contract: a problem of any framework, as something to run episodes on."""
