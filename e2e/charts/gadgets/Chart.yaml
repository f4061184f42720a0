apiVersion: v2
name: gadgets
description: An operator whose Pod runs on a node, with a CRD, a finalizer and a webhook
version: 1.0.0
