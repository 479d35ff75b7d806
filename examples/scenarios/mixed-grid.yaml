# A night's work on unequal nodes: many short jobs, a few heavy ones, and urgent reports in between.
#   ballast simulate examples/scenarios/mixed-grid.yaml
version: 1
nodes:
  - {name: big1, capacity: {memory: 128Gi, cpu: 32}}
  - {name: big2, capacity: {memory: 128Gi, cpu: 32}}
  - {name: mid1, capacity: {memory: 32Gi, cpu: 8}}
  - {name: mid2, capacity: {memory: 32Gi, cpu: 8}}
  - {name: old1, capacity: {memory: 16Gi, cpu: 4}}
  - {name: old2, capacity: {memory: 16Gi, cpu: 4}}
simulation:
  duration: 12h
  grid:
    processes: 24
    levels:
      urgent: {priority: 2, maxWait: 5m}
    nodes:
      big1: {cpuProfile: 1.5}
      big2: {cpuProfile: 1.5}
      mid1: {resources: [warehouse]}
      mid2: {resources: [warehouse]}
      old1: {cpuProfile: 0.6}
      old2: {cpuProfile: 0.6}
  workflows:
    - name: ingest
      every: 20m
      times: 9
      tasks:
        - {name: fetch, count: 8, takes: 2m, spread: 50%, uses: {cpu: 0.2, memory: 200Mi}, requires: [warehouse]}
        - {name: parse, needs: [fetch], count: 120, takes: 4m, spread: 50%, uses: {cpu: 1, memory: 1Gi}}
        - {name: index, needs: [parse], count: 4, takes: 10m, spread: 20%, uses: {cpu: 4, memory: 6Gi}}
    - name: train
      at: 10m
      every: 1h
      times: 3
      tasks:
        - {name: fit, count: 2, takes: 30m, load: {memory: 80Gi}, uses: {cpu: 12}}
    - name: report
      serviceLevel: urgent
      at: 5m
      every: 15m
      times: 12
      tasks:
        - {name: render, count: 10, takes: 1m, spread: 30%, uses: {cpu: 2, memory: 2Gi}}
