greeting: hello
# Adds a pre-delete hook that always fails.
failingHook: false
# Puts a finalizer on the ConfigMap that nothing removes.
stuck: false
# Marks the ServiceAccount to be kept by an uninstall.
keep: false
# Leaves out the ClusterRole.
namespaced: false
# Makes the chart fail to render.
broken: false
