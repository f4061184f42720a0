apiVersion: v2
name: operator
description: Defines the kind Widget
version: 1.0.0
