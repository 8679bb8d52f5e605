import java.lang.reflect.Field;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.util.Map;

import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.queue.EventQueue;

/**
 * Runs Kafka's controller with two commands added, which save the test from waiting for a clock or
 * for a new process. A command is one byte, and is sent back once it is done.
 *
 * <p>A broker's ID ends its session, so that Kafka accepts its next process.
 *
 * <p>-1 comes between two sequences of requests, when there is no topic. It empties two indexes in
 * which Kafka leaves entries of deleted topics, and which would make later requests fail.
 *
 * <p>The arguments are the path of the test's socket and that of server.properties.
 */
public class Controller {
    public static void main(String[] args) throws Exception {
        var server = new KafkaRaftServer(KafkaConfig.fromProps(Utils.loadProps(args[1])), Time.SYSTEM);
        server.startup();
        var controller = field(((scala.Option<?>) field(server, "controller")).get(), "controller");
        try (var test = SocketChannel.open(UnixDomainSocketAddress.of(args[0]))) {
            for (var in = ByteBuffer.allocate(1); test.read(in.clear()) > 0; ) {
                byte command = in.get(0);
                // Only the controller's own thread may touch its state.
                ((EventQueue) field(controller, "queue")).append(() -> {
                    obey(controller, command);
                    test.write(ByteBuffer.wrap(new byte[] {command}));
                });
            }
        }
    }

    private static void obey(Object controller, byte command) throws ReflectiveOperationException {
        if (command == -1) {
            ((Map<?, ?>) field(controller, "replicationControl", "directoriesToPartitions")).clear();
            ((Map<?, ?>) field(controller, "replicationControl", "brokersToElrs", "elrMembers")).clear();
            return;
        }
        var lastHeard = (Map<?, ?>) field(controller, "clusterControl", "heartbeatManager", "tracker", "contactTimes");
        for (var session : lastHeard.keySet()) {
            if ((int) field(session, "id") == command) {
                lastHeard.remove(session);
            }
        }
    }

    /** Follows a path of private fields. */
    private static Object field(Object from, String... path) throws ReflectiveOperationException {
        for (var name : path) {
            Field field = from.getClass().getDeclaredField(name);
            field.setAccessible(true);
            from = field.get(from);
        }
        return from;
    }
}
