apiVersion: v2
name: kit
description: Renders the objects that its values list, so that a scenario can name them after its namespace
version: 1.0.0
