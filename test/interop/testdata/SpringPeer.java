package org.springframework.cloud.zookeeper.discovery;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryNTimes;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceInstanceBuilder;
import org.apache.curator.x.discovery.UriSpec;

/**
 * Reads lines of "verb name path", and answers each with a line. Curator and Jackson are real; Spring's payload is a
 * stand-in with the same name and properties.
 */
public class SpringPeer {
    static CuratorFramework client;

    public static void main(String[] args) throws Exception {
        Thread.currentThread().setContextClassLoader(ZookeeperInstance.class.getClassLoader());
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

    static <T> ServiceDiscovery<T> discovery(Class<T> payload, String path) {
        return ServiceDiscoveryBuilder.builder(payload).client(client).basePath(path).build();
    }

    static Object answer(String verb, String name, String path) throws Exception {
        switch (verb) {
            case "register": // with the name as its status
                ZookeeperInstance payload = new ZookeeperInstance();
                payload.metadata.put("instance_status", name);
                discovery(ZookeeperInstance.class, path).registerService(ServiceInstance.<ZookeeperInstance>builder().name("billing")
                        .id(name).address("10.0.0.1").port(80).payload(payload).uriSpec(new UriSpec("{scheme}://{address}:{port}")).build());
                return true;
            case "query":
                var instance = discovery(ZookeeperInstance.class, path).queryForInstances(name).iterator().next();
                return URI.create(instance.buildUriSpec()) + " " + new TreeMap<>(instance.getPayload().metadata);
            case "readable": // by a caller that takes any payload
                try {
                    return discovery(Object.class, path).queryForInstances(name).size() == 1;
                } catch (java.io.IOException e) {
                    return false;
                }
            default:
                throw new IllegalArgumentException(verb);
        }
    }
}

class ZookeeperInstance {
    public String id;
    public String name;
    public Map<String, String> metadata = new HashMap<>();
}
