# A delete hook that is a Job: the event, such as pre-delete, and the arguments of test-addon.
hook: {}
