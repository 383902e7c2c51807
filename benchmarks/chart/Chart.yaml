apiVersion: v2
name: baseline
description: Pool files and ConfigMaps from the same data as gpugen's benchmarks, with no checks
version: 0.1.0
