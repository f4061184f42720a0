apiVersion: v2
name: hello
description: A web server whose Pod runs on a node
version: 1.0.0
