apiVersion: v2
name: widgets
description: A Widget, which only its operator lets go
version: 1.0.0
