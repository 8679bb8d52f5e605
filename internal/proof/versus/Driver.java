// Kafka's managers are private to their package, so the driver joins it.
package org.apache.kafka.controller;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;

import kafka.server.KafkaRaftServer;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.message.*;
import org.apache.kafka.common.message.AssignReplicasToDirsRequestData.*;
import org.apache.kafka.common.message.CreateTopicsRequestData.*;
import org.apache.kafka.common.metadata.*;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.security.auth.KafkaPrincipal;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.internals.LogContext;
import org.apache.kafka.controller.metrics.QuorumControllerMetrics;
import org.apache.kafka.metadata.*;
import org.apache.kafka.server.common.*;
import org.apache.kafka.timeline.SnapshotRegistry;

/**
 * Driver is Kafka's half of the controller rows; controller_ours.go is the other. It does what the
 * active controller's thread does with a request, short of writing the log. It reads one command a
 * line, and answers with nanoseconds, changed partitions, heap bytes and the digest of its state.
 */
public final class Driver {
    static int brokers, dirs, factor, perTopic, batch;

    public static void main(String[] args) throws Exception {
        int[] shape = Arrays.stream(args).mapToInt(Integer::parseInt).toArray();
        brokers = shape[0];
        dirs = shape[1];
        factor = shape[2];
        perTopic = shape[3];
        batch = shape[4];
        var in = new BufferedReader(new InputStreamReader(System.in));
        Driver driver = null;
        for (String line; (line = in.readLine()) != null; ) {
            String[] words = line.split(" ", 2);
            if (words[0].equals("build")) {
                driver = null; // so that it does not count in the next one's heap
                driver = new Driver(Files.readAllBytes(Path.of(words[1])));
                driver.build();
            } else {
                String[] f = words[1].split(" ");
                driver.fail(Integer.parseInt(f[0]), Integer.parseInt(f[1]), Boolean.parseBoolean(f[2]));
            }
            System.out.println(driver.nanos + " " + driver.changed + " " + driver.heap + " " + driver.digest);
        }
    }

    final byte[] plan;
    final int partitions;
    final Uuid[] topicIds;
    final List<List<Uuid>> dirIds = new ArrayList<>();
    final SnapshotRegistry timeline = new SnapshotRegistry(new LogContext());
    final FeatureControlManager features;
    final ConfigurationControlManager configs;
    final ClusterControlManager cluster;
    final ReplicationControlManager replication;
    long offset, nanos, changed, heap, digest;

    Driver(byte[] plan) {
        this.plan = plan;
        partitions = plan.length / 2 / factor;
        topicIds = new Uuid[partitions / perTopic];
        var supported = QuorumFeatures.defaultSupportedFeatureMap(false);
        features = new FeatureControlManager.Builder().setSnapshotRegistry(timeline)
            .setQuorumFeatures(new QuorumFeatures(3000, supported, List.of(3000))).build();
        configs = new ConfigurationControlManager.Builder().setSnapshotRegistry(timeline).setNodeId(3000)
            .setKafkaConfigSchema(KafkaRaftServer.configSchema()).setFeatureControl(features).build();
        cluster = new ClusterControlManager.Builder().setSnapshotRegistry(timeline).setClusterId("versus")
            .setFeatureControlManager(features).setBrokerShutdownHandler((id, clean, records) -> { })
            .setMetrics(new QuorumControllerMetrics(Optional.empty(), Time.SYSTEM, 9000)).build();
        replication = new ReplicationControlManager.Builder().setSnapshotRegistry(timeline)
            .setConfigurationControl(configs).setClusterControl(cluster).setFeatureControl(features).build();
        cluster.activate();

        // The levels that kafka-storage format picks by default.
        var version = MetadataVersion.latestProduction();
        replay(new FeatureLevelRecord().setName(MetadataVersion.FEATURE_NAME).setFeatureLevel(version.featureLevel()));
        for (Feature f : Feature.PRODUCTION_FEATURES) {
            if (f != Feature.KRAFT_VERSION && f.defaultLevel(version) > 0) {
                replay(new FeatureLevelRecord().setName(f.featureName()).setFeatureLevel(f.defaultLevel(version)));
            }
        }
        var safety = new ArrayList<ApiMessageAndVersion>();
        configs.maybeGenerateElrSafetyRecords(safety);
        apply(ControllerResult.of(safety, null));

        for (int id = 0; id < brokers; id++) {
            var ids = new ArrayList<Uuid>();
            while (ids.size() < dirs) ids.add(Uuid.randomUuid());
            dirIds.add(ids);
            var request = new BrokerRegistrationRequestData().setBrokerId(id).setClusterId("versus")
                .setIncarnationId(Uuid.randomUuid()).setLogDirs(ids);
            request.listeners().add(new BrokerRegistrationRequestData.Listener().setName("PLAINTEXT").setHost("localhost").setPort(9092));
            supported.forEach((name, range) -> request.features().add(new BrokerRegistrationRequestData.Feature()
                .setName(name).setMinSupportedVersion(range.min()).setMaxSupportedVersion(range.max())));
            apply(cluster.registerBroker(request, offset + 1, features.finalizedFeatures(Long.MAX_VALUE), true));
            send(heartbeat(id));
        }
    }

    int brokerOf(int partition, int replica) { return plan[(partition * factor + replica) * 2]; }

    int dirOf(int partition, int replica) { return plan[(partition * factor + replica) * 2 + 1]; }

    void replay(ApiMessage message) {
        offset++;
        if (message instanceof PartitionChangeRecord r) {
            replication.replay(r);
            changed++;
        } else if (message instanceof PartitionRecord r) replication.replay(r);
        else if (message instanceof TopicRecord r) replication.replay(r);
        else if (message instanceof BrokerRegistrationChangeRecord r) cluster.replay(r);
        else if (message instanceof RegisterBrokerRecord r) cluster.replay(r, offset);
        else if (message instanceof FeatureLevelRecord r) features.replay(r);
        else if (message instanceof ConfigRecord r) configs.replay(r);
        else throw new IllegalStateException("unexpected " + message);
    }

    <T> T apply(ControllerResult<T> result) {
        for (var record : result.records()) replay(record.message());
        timeline.idempotentCreateSnapshot(offset);
        return result.response();
    }

    /** Drops the undo history, as a commit does. It is never timed. */
    void commit() {
        timeline.idempotentCreateSnapshot(offset);
        timeline.deleteSnapshotsUpTo(offset);
    }

    BrokerHeartbeatRequestData heartbeat(int id) {
        return new BrokerHeartbeatRequestData().setBrokerId(id).setBrokerEpoch(cluster.registration(id).epoch())
            .setCurrentMetadataOffset(offset);
    }

    void send(BrokerHeartbeatRequestData request) {
        apply(replication.processBrokerHeartbeat(request, cluster.registerBrokerRecordOffset(request.brokerId()).getAsLong()));
    }

    static long liveHeap() {
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
    }

    void build() {
        long empty = liveHeap();
        var context = new ControllerRequestContext(new RequestHeaderData(), KafkaPrincipal.ANONYMOUS, OptionalLong.empty());
        for (int t = 0; t < topicIds.length; t++) {
            var topic = new CreatableTopic().setName("topic-" + t).setNumPartitions(-1).setReplicationFactor((short) -1);
            for (int i = 0; i < perTopic; i++) {
                var replicas = new CreatableReplicaAssignment().setPartitionIndex(i);
                for (int r = 0; r < factor; r++) replicas.brokerIds().add(brokerOf(t * perTopic + i, r));
                topic.assignments().add(replicas);
            }
            var request = new CreateTopicsRequestData();
            request.topics().add(topic);
            topicIds[t] = apply(replication.createTopics(context, request, Set.of(), false)).topics().find(topic.name()).topicId();
            commit();
        }
        liveHeap();
        for (int id = 0; id < brokers; id++) {
            for (int next = 0; next < partitions; ) next = assign(id, next);
        }
        digest = digest();
        heap = liveHeap() - empty;
    }

    /** Times one request for a broker's replicas from partition p on, and returns where it ended. */
    int assign(int id, int p) {
        var request = new AssignReplicasToDirsRequestData().setBrokerId(id).setBrokerEpoch(cluster.registration(id).epoch());
        for (Uuid dir : dirIds.get(id)) request.directories().add(new DirectoryData().setId(dir));
        for (int size = 0; p < partitions && size < batch; p++) {
            for (int r = 0; r < factor; r++) {
                if (brokerOf(p, r) != id) continue;
                var topics = request.directories().get(dirOf(p, r)).topics();
                Uuid topic = topicIds[p / perTopic];
                if (topics.isEmpty() || topics.get(topics.size() - 1).topicId() != topic) topics.add(new TopicData().setTopicId(topic));
                topics.get(topics.size() - 1).partitions().add(new PartitionData().setPartitionIndex(p % perTopic));
                size++;
            }
        }
        long start = System.nanoTime();
        apply(replication.handleAssignReplicasToDirs(request));
        nanos += System.nanoTime() - start;
        commit();
        return p;
    }

    /** Times the heartbeat that takes a directory offline or, for -1, fences the broker. Then it undoes that. */
    void fail(int id, int dir, boolean collect) {
        var request = dir < 0 ? heartbeat(id).setWantFence(true) : heartbeat(id).setOfflineLogDirs(List.of(dirIds.get(id).get(dir)));
        if (collect) System.gc();
        changed = 0;
        long start = System.nanoTime();
        send(request);
        nanos = System.nanoTime() - start;
        long counted = changed;
        commit();
        digest = digest();

        replay(new BrokerRegistrationChangeRecord().setBrokerId(id).setBrokerEpoch(request.brokerEpoch()).setLogDirs(dirIds.get(id)));
        send(heartbeat(id));
        for (int p = 0; p < partitions; p++) {
            var state = partition(p);
            if (state.isr.length == factor) continue;
            var undo = new PartitionChangeRecord().setTopicId(topicIds[p / perTopic]).setPartitionId(p % perTopic).setIsr(Replicas.toList(state.replicas));
            replay(state.hasPreferredLeader() ? undo : undo.setLeader(state.replicas[0]));
        }
        commit();
        changed = counted;
    }

    PartitionRegistration partition(int p) { return replication.getPartition(topicIds[p / perTopic], p % perTopic); }

    /** Follows the type digest in plan.go. */
    long digest() {
        long sum = 0;
        for (int p = 0; p < partitions; p++) {
            var state = partition(p);
            for (int r = 0; r < state.replicas.length; r++) {
                int id = state.replicas[r];
                sum = sum * 1000003 + (id << 10 | dirIds.get(id).indexOf(state.directories[r]) << 2
                    | (Replicas.contains(state.isr, id) ? 2 : 0) | (state.leader == id ? 1 : 0));
            }
        }
        return sum;
    }
}
