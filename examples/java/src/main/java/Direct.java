import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.concurrent.TimeUnit;
import kempool.v1.Kem.DecapsulateRequest;
import kempool.v1.Kem.EncapsulateRequest;
import kempool.v1.KemServiceGrpc;

/**
 * Decapsulates by a stored key's name with grpc-java, whose own TLS library has X25519MLKEM768.
 * Set KEMPOOL_CA, and either KEMPOOL_CERT and KEMPOOL_CERT_KEY or KEMPOOL_TOKEN_FILE. Then:
 *
 * <pre>
 * mvn compile dependency:copy-dependencies
 * java -cp 'target/classes:target/dependency/*' Direct 127.0.0.1:7443 web/tls
 * </pre>
 */
public class Direct {
  static ManagedChannel connect(String address) throws IOException {
    var tls = TlsChannelCredentials.newBuilder().trustManager(file("KEMPOOL_CA"));
    if (System.getenv("KEMPOOL_CERT") != null) {
      tls.keyManager(file("KEMPOOL_CERT"), file("KEMPOOL_CERT_KEY"));
    }
    return Grpc.newChannelBuilder(address, tls.build()).build();
  }

  static File file(String variable) {
    return new File(System.getenv(variable));
  }

  /** A stub for one call. The token is read each time, since its file is renewed. */
  static KemServiceGrpc.KemServiceBlockingStub stub(ManagedChannel channel) throws IOException {
    var headers = new Metadata();
    var tokenFile = System.getenv("KEMPOOL_TOKEN_FILE");
    if (tokenFile != null) {
      var name = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
      headers.put(name, "Bearer " + Files.readString(Path.of(tokenFile)).strip());
    }
    return KemServiceGrpc.newBlockingStub(channel)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
        .withDeadlineAfter(30, TimeUnit.SECONDS);
  }

  public static void main(String[] arguments) throws IOException {
    if (arguments.length != 2) {
      System.err.println("usage: Direct HOST:PORT KEY");
      System.exit(2);
    }
    var channel = connect(arguments[0]);
    var key = arguments[1];
    try {
      var sent = stub(channel).encapsulate(EncapsulateRequest.newBuilder().setKeyName(key).build());
      var request =
          DecapsulateRequest.newBuilder()
              .setKeyName(key)
              .setKeyVersion(sent.getKeyVersion())
              .setCiphertext(sent.getCiphertext());
      var secret = stub(channel).decapsulate(request.build()).getSharedSecret().toByteArray();
      if (!MessageDigest.isEqual(secret, sent.getSharedSecret().toByteArray())) {
        throw new IllegalStateException("the secrets differ");
      }
      System.out.printf("agreed on %d bytes%n", secret.length);
    } finally {
      channel.shutdownNow();
    }
  }
}
