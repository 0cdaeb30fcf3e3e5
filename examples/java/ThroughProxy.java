import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.Base64;
import java.util.regex.Pattern;

/**
 * Decapsulates by a stored key's name through `kempool proxy`, with the JDK alone. The proxy holds
 * the credentials.
 *
 * <pre>java ThroughProxy.java 127.0.0.1:7480 web/tls</pre>
 */
public class ThroughProxy {
  static final HttpClient HTTP = HttpClient.newHttpClient();

  static String call(String address, String method, String json)
      throws IOException, InterruptedException {
    var request =
        HttpRequest.newBuilder(URI.create("http://" + address + "/v1/kem/" + method))
            .header("Content-Type", "application/json")
            .timeout(Duration.ofSeconds(30))
            .POST(HttpRequest.BodyPublishers.ofString(json));
    var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
    if (response.statusCode() != 200) {
      throw new IOException(response.body());
    }
    return response.body();
  }

  /** A number or a base64 text. The JDK has no JSON parser; an application would use its own. */
  static String field(String json, String name) {
    var value = Pattern.compile("\"" + name + "\":\\s*\"?([A-Za-z0-9+/=]+)").matcher(json);
    return value.results().findFirst().orElseThrow().group(1);
  }

  static byte[] secret(String json) {
    return Base64.getDecoder().decode(field(json, "shared_secret"));
  }

  public static void main(String[] arguments) throws IOException, InterruptedException {
    if (arguments.length != 2) {
      System.err.println("usage: java ThroughProxy.java HOST:PORT KEY");
      System.exit(2);
    }
    var address = arguments[0];
    var key = arguments[1];
    var sent = call(address, "encapsulate", "{\"key_name\": \"%s\"}".formatted(key));
    var request =
        "{\"key_name\": \"%s\", \"key_version\": %s, \"ciphertext\": \"%s\"}"
            .formatted(key, field(sent, "key_version"), field(sent, "ciphertext"));
    var opened = call(address, "decapsulate", request);
    if (!MessageDigest.isEqual(secret(sent), secret(opened))) {
      throw new IllegalStateException("the secrets differ");
    }
    System.out.printf("agreed on %d bytes%n", secret(opened).length);
  }
}
