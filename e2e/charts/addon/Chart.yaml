apiVersion: v2
name: addon
description: A small addon that can be told to misbehave
version: 1.0.0
