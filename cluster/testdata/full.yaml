version: 1
settings:
  reserve: 0
  vmOverhead: 128Mi
  balancePerNodeType: true
  minBalancingInterval: 5m
  domainSpread: quorumSafe
  rules: {capacity: soft, upgradeDomains: hard}
  metrics:
    cpu: {absolute: true, overbooking: 250%}
    disk: {strategy: defragment, emptyNodes: 1}
    memory: {balancingThreshold: 1.2, activityThreshold: 8Gi, weight: high, buffer: 7%}
    sessions: {}
  nodeTypes:
    large:
      minBalancingInterval: 1m40s
      metrics:
        memory: {balancingThreshold: 2.5, activityThreshold: 0}
  loop: {mode: recommend, nodeTimeout: 30s, maxMoves: 0, maxMoveShare: 5%}
nodes:
  - name: a
    type: large
    faultDomain: /dc1/rack1
    upgradeDomain: ud1
    labels: {generation: "1.10", ssd: "true"}
    capacity: {cpu: 64, memory: 256Gi}
    reserved: {memory: 8Gi}
  - name: b
    capacity: {cpu: 32, memory: 1Ti}
    state: draining
  - name: "007"
    incomplete: its memory is not known
services:
  - name: vm101
    load: {cpu: 0.5, memory: 1536Mi}
    moveCost: pinned
    ha: false
    stopped: true
    unmodelled: [USB device]
    placement: [a]
  - name: db
    stateful: true
    partitions: 2
    replicas: 3
    load: {cpu: 4, memory: 32Gi, sessions: 100}
    secondaryLoad: {cpu: 1}
    weights: {cpu: low}
    constraint: ssd == true && NodeType != small
    domainSpread: maxDifference
    requiredDomains: [/dc1]
    forbiddenDomains: [/dc1/rack9]
    preferredPrimaryDomains: [/dc1/rack1]
    placement: [a, {node: b, load: {cpu: 2}}, {node: "007", partition: 1}]
  - name: agent
    replicas: all
    run: exec collector --all
    ready: [curl, localhost]
    env: {LEVEL: debug}
    stopGrace: 1m
  - name: idle
    replicas: 0
affinity:
  - name: cache
    together: [db, agent]
    primaries: true
  - apart: [db, vm101]
    by: faultDomain
    strength: soft
