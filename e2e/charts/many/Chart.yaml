apiVersion: v2
name: many
description: 3,000 objects of five kinds, for the benchmark
version: 1.0.0
