import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import kafka.server.BrokerServer;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Starts and stops Kafka's own server many times in one JVM. Each line of input is a command with
 * tabs between its words, and gets one line in answer.
 */
public class Starter {
    private static final Deque<KafkaRaftServer> servers = new ArrayDeque<>();
    private static Thread starting;
    /** Completes with the reason once Kafka would have ended its process. */
    private static volatile CompletableFuture<String> exit = new CompletableFuture<>();

    public static void main(String[] args) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        Exit.Procedure end = (status, message) -> {
            exit.complete("fails\thalted in " + Thread.currentThread().getName());
            throw new IllegalStateException("the process would have ended here");
        };
        Exit.setExitProcedure(end);
        Exit.setHaltProcedure(end);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split("\t");
            String answer = switch (words[0]) {
                case "format" -> "status " + StorageTool.execute(words, System.err);
                case "start" -> start(words[1]);
                case "stop" -> stop();
                case "settings" -> settings();
                default -> throw new IllegalArgumentException(line);
            };
            answers.println(answer.replace('\n', ' ').replace('\r', ' '));
        }
        Runtime.getRuntime().halt(0);
    }

    /** Answers "starts", "degraded" or "fails", and why. */
    private static String start(String path) throws Exception {
        CompletableFuture<String> ended = exit = new CompletableFuture<>();
        CompletableFuture<String> started = new CompletableFuture<>();
        starting = new Thread(() -> {
            try {
                KafkaConfig config = KafkaConfig.fromProps(Utils.loadProps(path), false);
                KafkaRaftServer server = new KafkaRaftServer(config, Time.SYSTEM);
                servers.push(server);
                server.startup();
                started.complete(health(server, config));
            } catch (Throwable e) {
                StringBuilder why = new StringBuilder("fails\t");
                for (; e != null; e = e.getCause()) why.append(e).append("; ");
                started.complete(why.toString());
            }
        });
        starting.start();
        try {
            Object first = CompletableFuture.anyOf(ended, started).get(40, TimeUnit.SECONDS);
            return ended.getNow((String) first);
        } catch (TimeoutException e) {
            return "fails\tit hangs";
        }
    }

    private static String health(KafkaRaftServer server, KafkaConfig config) throws Exception {
        var field = KafkaRaftServer.class.getDeclaredField("broker");
        field.setAccessible(true);
        scala.Option<?> role = (scala.Option<?>) field.get(server);
        if (role.isEmpty()) return "starts";
        BrokerServer broker = (BrokerServer) role.get();
        // Kafka gets to these within its first minute.
        broker.replicaManager().checkpointHighWatermarks();
        broker.logManager().checkpointLogRecoveryOffsets();
        broker.logManager().checkpointLogStartOffsets();
        broker.logManager().cleaner().cleanerManager().allCleanerCheckpoints();
        String[] offline = config.logDirs().stream().map(dir -> new File(dir).getAbsolutePath())
            .filter(broker.logDirFailureChannel()::hasOfflineLogDir).toArray(String[]::new);
        if (offline.length == 0) return "starts";
        // Another thread handles each failure, and may end the process over it.
        while (Arrays.stream(offline).anyMatch(broker.logManager()::isLogDirOnline) && !exit.isDone()) Thread.sleep(10);
        return exit.completeOnTimeout("degraded\t" + String.join(",", offline), 500, TimeUnit.MILLISECONDS).get();
    }

    /** Answers "stopped", or else names the threads that are left, which would disturb the next server. */
    private static String stop() throws Exception {
        Thread stopping = new Thread(() -> {
            try {
                // A server ignores a shutdown until its start has ended.
                starting.interrupt();
                starting.join();
            } catch (InterruptedException e) {
                return;
            }
            while (!servers.isEmpty()) servers.pop().shutdown();
        });
        stopping.start();
        stopping.join(exit.getNow("").startsWith("fails") ? 5_000 : 30_000);
        List<String> left = Thread.getAllStackTraces().keySet().stream().map(Thread::getName)
            .filter(name -> name.matches(".*(raft-io|acceptor|channel-manager|LogDirFailureHandler).*")).toList();
        return stopping.isAlive() || !servers.isEmpty() || !left.isEmpty() ? "left " + left : "stopped";
    }

    /** Answers with each setting's name, type and limits. */
    private static String settings() {
        StringBuilder all = new StringBuilder();
        new TreeMap<>(KafkaConfig.configDef().configKeys()).forEach((name, key) ->
            all.append(name + " " + key.type + " " + (key.validator == null ? "" : key.validator) + "\t"));
        return all.toString();
    }
}
