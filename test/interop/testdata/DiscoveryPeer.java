import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeSet;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.nodes.GroupMember;
import org.apache.curator.framework.recipes.shared.SharedValue;
import org.apache.curator.retry.RetryNTimes;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceInstanceBuilder;
import org.apache.curator.x.discovery.ServiceProvider;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.curator.x.discovery.UriSpec;

/** Reads lines of "verb name path", and answers each with a line. */
public class DiscoveryPeer {
    public static class Details {
        public String zone;

        public String toString() {
            return zone;
        }
    }

    static final Map<String, GroupMember> groups = new HashMap<>();
    static CuratorFramework client;

    public static void main(String[] args) throws Exception {
        // Jackson looks for Details there, and a program run from source has a loader of its own.
        Thread.currentThread().setContextClassLoader(Details.class.getClassLoader());
        // The default filter throws if a container's network interface goes away while it looks.
        ServiceInstanceBuilder.setLocalIpFilter((network, address) -> false);
        client = CuratorFrameworkFactory.builder().connectString(args[0]).ensembleTracker(false)
                .retryPolicy(new RetryNTimes(10, 100)).build();
        client.start();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println(answer(words[0], words[1], words[2]));
        }
        client.close();
    }

    static Object answer(String verb, String name, String path) throws Exception {
        ServiceDiscovery<Details> discovery = ServiceDiscoveryBuilder.builder(Details.class).client(client).basePath(path).build();
        switch (verb) {
            case "register":
                Details details = new Details();
                details.zone = "east";
                discovery.registerService(ServiceInstance.<Details>builder().name(name).id("java").address("10.0.0.1").port(8080)
                        .sslPort(8443).payload(details).registrationTimeUTC(1700000000123L)
                        .uriSpec(new UriSpec("{scheme}://{address}:{port}")).build());
                discovery.registerService(ServiceInstance.<Details>builder().name(name).id("static").address("10.0.0.2")
                        .sslPort(443).serviceType(ServiceType.STATIC).registrationTimeUTC(0).build());
                return true;
            case "services":
                return new TreeSet<>(discovery.queryForNames());
            case "query":
                return discovery.queryForInstances(name).stream().map(DiscoveryPeer::describe).sorted().collect(Collectors.joining("; "));
            case "provide":
                try (ServiceProvider<Details> provider = discovery.serviceProviderBuilder().serviceName(name).build()) {
                    provider.start();
                    return provider.getAllInstances().stream().map(ServiceInstance::getId).sorted().toList();
                }
            case "add":
                return new DistributedAtomicLong(client, path, new RetryNTimes(10, 100)).add(Long.valueOf(name)).postValue();
            case "swap":
                try (SharedValue value = new SharedValue(client, path, new byte[0])) {
                    value.start();
                    String old = new String(value.getValue());
                    value.setValue(name.getBytes());
                    return old;
                }
            case "raise":
                new DistributedBarrier(client, path).setBarrier();
                return true;
            case "pass":
                return new DistributedBarrier(client, path).waitOnBarrier(300, TimeUnit.MILLISECONDS);
            case "join":
                return new TreeSet<>(groups.computeIfAbsent(path, key -> {
                    GroupMember member = new GroupMember(client, path, name, "beans".getBytes());
                    member.start();
                    return member;
                }).getCurrentMembers().keySet());
            default:
                throw new IllegalArgumentException(verb);
        }
    }

    static String describe(ServiceInstance<Details> i) {
        return String.format("%s %s %s %s %s %s %s %s", i.getName(), i.getId(), i.getAddress(), i.getPort(), i.getSslPort(),
                i.getServiceType(), i.isEnabled(), i.getPayload());
    }
}
